"""A pretrained model gets its photo and its prompt as its own processor would give them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import tiny_pretrained
import torch
import transformers
from PIL import Image
from pretrained_checks import PHOTOS, features, load
from tokenizers.processors import TemplateProcessing

import varicap
from varicap import VaricapError
from varicap.data.encoders.encoder import PROMPT_VECTORS
from varicap.decoding.decoder import Request
from varicap.decoding.prefix_tree import draw_pool
from varicap.models.pretrained.captioner import Pretrained, PretrainedOptions

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


@pytest.fixture
def llava(tmp_path):
    return tiny_pretrained.save(tmp_path / "llava", "llava")


def prompt_of(folder):
    network = load(folder, tuned=False)._network
    return network.tokenizer.decode(network._inputs["input_ids"][0])


def test_llava_crops_as_its_checkpoint_says_and_a_stored_run_squashes_still(llava):
    photo = Image.new("RGB", (90, 30), "red")
    photo.paste("blue", (25, 0, 65, 30))
    blueprint = Pretrained.blueprint(str(llava), PretrainedOptions(), "ptb")
    stored = replace(blueprint, encoder=replace(blueprint.encoder, preprocessing=PROMPT_VECTORS))
    corners = [
        Pretrained(each, tuned=False).photo_reader(None).shrink(photo).getpixel((0, 0))
        for each in (blueprint, stored)
    ]
    assert corners == [(0, 0, 255), (255, 0, 0)]


def test_florence_gets_its_first_token_once(tmp_path):
    folder = tiny_pretrained.save(tmp_path, "florence2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        "<bos> $A", None, [("<bos>", 5)]
    )
    tokenizer.save_pretrained(folder)
    assert prompt_of(folder).count("<bos>") == 1


def test_threads_do_not_change_how_the_prompt_is_tokenised(llava):
    model = load(llava, tuned=False)
    network, alone = model._network, model.vocabulary.encode_text("a <image>")

    def is_right(turn):
        if turn % 2:
            return all(model.vocabulary.encode_text("a <image>") == alone for _ in range(20))
        return network._prepare(network._blank)["input_ids"].equal(network._inputs["input_ids"])

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_right, range(400)))


def test_reasoning_is_switched_off(llava):
    switch = "{{ ' now' if enable_thinking is false else ' hmm' }}"
    (llava / "chat_template.jinja").write_text(tiny_pretrained.chat() + switch)
    assert prompt_of(llava).endswith("Assistant: now")


@pytest.mark.parametrize("turn", ["<image>{{ m.content.strip() }}", "{{ m.content }}"])
def test_a_template_may_take_a_string(turn, llava):
    (llava / "chat_template.jinja").write_text(f"{{% for m in messages %}}{turn}{{% endfor %}}A:")
    prompt = prompt_of(llava)
    assert prompt.startswith("<image>") and prompt.endswith("A or Two.A:") and "type" not in prompt


def test_the_users_limit_on_rows_never_raises_the_models(llava, monkeypatch):
    model, sizes = load(llava, tuned=False), []
    monkeypatch.setenv("VARICAP_DECODING_ROWS", "64")
    monkeypatch.setattr(Pretrained, "most_rows", lambda *_: 2)
    step = Pretrained.step
    monkeypatch.setattr(
        Pretrained, "step", lambda m, s, i, n: sizes.append(len(i)) or step(m, s, i, n)
    )
    draw_pool(model, model.encode(features(model, PHOTOS[:1])), torch.ones(8), Request(5))
    assert max(sizes) == 2


def test_an_adapter_is_tuned_in_float32_on_a_bfloat16_base(llava, scenes, tmp_path, monkeypatch):
    types, save = set(), Pretrained.save

    def noting(model, folder):
        named = model._network.module.named_parameters()
        types.update(("lora" in name, weight.dtype) for name, weight in named)
        save(model, folder)

    monkeypatch.setattr(Pretrained, "save", noting)
    quick = {"max_steps": 2, "validation_images": 2, "calibration_images": 0}
    varicap.train(scenes, model=llava, out=tmp_path / "run", precision="bfloat16", **quick)
    assert types == {(True, torch.float32), (False, torch.bfloat16)}
    assert varicap.load(tmp_path / "run", precision="bfloat16").caption(PHOTOS[0], decoder="greedy")


def test_a_model_must_fit_where_it_will_run(llava, monkeypatch):
    monkeypatch.setattr("varicap.models.pretrained.loading.free_memory", lambda _: 0)
    with pytest.raises(VaricapError, match=r"on cpu, which has 0\.0 GB free"):
        varicap.load(llava, device="cpu")
