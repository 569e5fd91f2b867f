"""Whatever else happens to a folder, an edit that was reported as saved is there afterwards."""

import json
import random
import subprocess
import sys
from pathlib import Path

import albums
import pytest
from albums import Person, draw

from varicap.captions.readers import read_captions
from varicap.jobs.job import JobFingerprint, Record, Work
from varicap.jobs.options import JobOptions
from varicap.jobs.sinks import CaptionsFile, Sidecars
from varicap.photos.shard import Sample
from varicap.server.review_folder import ConflictError

OUTS = [None, "all.json", "all.jsonl", "all.csv"]
NAMES = ["a.png", "b.png", "c.png"]
ODDITIES = ["", ' "x", y; z', " é 夏", " | \\n"]


def on_disk(out):
    """By the readers of `prepare` and `score`."""
    if not (Path(out).exists() if out else any(Path("photos").glob("*.txt"))):
        return {}
    images = read_captions(Path(out or "photos")).images
    return {Path(each.id).name: each.captions for each in images if each.captions}


class World:
    """Two servers with a tab each, a job and a text editor, beside what the folder should hold."""

    def __init__(self, out, seed):
        self.out, self.chance, self.count = out, random.Random(seed), 0
        self.servers = [Person("photos", out), Person("photos", out)]
        self.tabs = [{name: each.sees(name) for name in NAMES} for each in self.servers]
        self.captions, self.reviewed, self.job = {}, set(), None

    def text(self):
        self.count += 1
        return f"text {self.count}{self.chance.choice(ODDITIES)}"

    def look(self, side, name):
        self.tabs[side][name] = self.servers[side].sees(name)

    def restart(self, side, name):
        self.servers[side] = Person("photos", self.out)

    def edit(self, side, name):
        shown = self.tabs[side][name]["captions"]
        kept = self.chance.sample(shown, self.chance.randint(0, len(shown)))
        self._save(side, name, [*kept, self.text()])

    def approve(self, side, name):
        self._save(side, name, self.tabs[side][name]["captions"])

    def fill(self, side, name):
        if not (entry := self.tabs[side][name])["captions"]:
            self.servers[side].lets_the_model_fill(entry, text := self.text())
            self.captions.setdefault(name, [text])

    def change_outside(self, side, name):
        self.captions[name] = [self.text()]
        self.reviewed.discard(name)
        if not self.out:
            Path("photos", name).with_suffix(".txt").write_text(self.captions[name][0], "utf-8")
            return
        entries = [{"image": f"photos/{n}", "captions": c} for n, c in self.captions.items()]
        quoted = ((e["image"], c.replace('"', '""')) for e in entries for c in e["captions"])
        texts = {
            ".json": json.dumps(entries),
            ".jsonl": "\n".join(map(json.dumps, entries)),
            ".csv": "image;caption\n" + "".join(f'{image};"{text}"\n' for image, text in quoted),
        }
        Path(self.out).write_text(texts[Path(self.out).suffix], "utf-8")

    def overwrite(self, side, name):
        """The first call starts `caption --overwrite`, and the next one brings its captions."""
        keys = [f"photos/{each}" for each in NAMES]
        if self.job is None:
            work = Work(None, lambda: JobFingerprint("model", "", {}), scores=False)
            job = work, JobOptions(out=self.out, overwrite=True)
            self.job = CaptionsFile(*job, spares_reviewed=True) if self.out else Sidecars(*job)
            self.due = [key for key in keys if not self.job.done(Sample(key, key))]
            return
        for key in self.due:
            self.job.add(Record(key, captions=[text := self.text()]))
            if Path(key).name not in self.reviewed:
                self.captions[Path(key).name] = [text]
        self.job.close()
        self.job = None

    def _save(self, side, name, captions):
        tab, now = self.tabs[side][name], self.captions.get(name, [])
        if tab["captions"] != now and captions != now:
            with pytest.raises(ConflictError):
                self.servers[side].saves(tab, *captions)
            return self.look(side, name)
        self.tabs[side][name] = self.servers[side].saves(tab, *captions)
        if captions:
            self.captions[name] = captions
            self.reviewed.add(name)
        return None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("out", OUTS)
def test_random_sequences(out, seed):
    world = World(out, seed)
    steps = [world.look, world.edit] * 2
    steps += [world.approve, world.fill, world.restart, world.change_outside, world.overwrite]
    for _ in range(80):
        step, side = world.chance.choice(steps), world.chance.randrange(2)
        step(side, world.chance.choice(NAMES))
        assert on_disk(out) == world.captions, step.__name__
        states = {name: world.servers[side].sees(name)["state"] for name in NAMES}
        assert {name for name in NAMES if states[name] == "reviewed"} == world.reviewed
    if world.job:
        world.job.close(whole=False)


@pytest.mark.parametrize("out", OUTS)
def test_two_processes_that_are_killed(out, photos):
    draw(photos, "d.png")
    chance, saved = random.Random(out), {}
    script = [sys.executable, albums.__file__, "photos", out or ""]
    people = [
        subprocess.Popen([*script, *names], stdout=subprocess.PIPE, text=True)
        for names in (["a.png", "b.png"], ["c.png", "d.png"])
    ]
    lines = [each.stdout.readline() for each in people for _ in range(chance.randint(40, 60))]
    for each in people:
        each.kill()
        lines += each.stdout.readlines()
        assert each.wait() == -9
    for name, number in (line.split() for line in lines if line.endswith("\n")):
        saved[name] = int(number)
    person = Person("photos", out)
    for name, (caption,) in on_disk(out).items():
        assert int(caption.split()[1]) - saved.pop(name) in (0, 2)  # or the save that was under way
        assert person.sees(name)["state"] == "reviewed"
    assert not saved
    assert person.saves("a.png", "no lock is left")["captions"] == ["no lock is left"]
