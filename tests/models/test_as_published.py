"""A pretrained model gets its photo and its prompt as its own processor would give them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import tiny_pretrained
import torch
import transformers
from PIL import Image
from pretrained_checks import PHOTOS, SHAPES, features, load
from tokenizers.processors import TemplateProcessing

import varicap
from varicap import VaricapError
from varicap.core.errors import ItemError
from varicap.datasets.encoders.encoder import PROCESSOR_VECTORS, PROMPT_VECTORS
from varicap.judges.chat_answers import ChatAnswers
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.prefix_tree import draw_pool
from varicap.models.pretrained.captioner import Pretrained, PretrainedOptions

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


@pytest.fixture
def llava(tmp_path):
    return tiny_pretrained.save(tmp_path / "llava", "llava")


def prompt_of(folder):
    network = load(folder, tuned=False).network
    return network.tokenizer.decode(network._prepare(PHOTOS[0])["input_ids"][0])


def as_stored(folder, preprocessing):
    blueprint = Pretrained.blueprint(str(folder), PretrainedOptions(), "ptb")
    encoder = replace(blueprint.encoder, preprocessing=preprocessing)
    return Pretrained(replace(blueprint, encoder=encoder), tuned=False)


def test_a_stored_run_keeps_its_square_whether_cropped_or_squashed(llava):
    photo = Image.new("RGB", (90, 30), "red")
    photo.paste("blue", (25, 0, 65, 30))
    squares = [as_stored(llava, each).shrink(photo) for each in (PROCESSOR_VECTORS, PROMPT_VECTORS)]
    assert [each.size for each in squares] == [(32, 32)] * 2
    assert [each.getpixel((0, 0)) for each in squares] == [(0, 0, 255), (255, 0, 0)]


def test_writer_and_judge_see_a_photos_shape_and_a_stored_run_does_not(tmp_path):
    folder = tiny_pretrained.save(tmp_path, "llava_next")
    judge = ChatAnswers(str(folder), None, torch.device("cpu"), "float32")
    networks = load(folder).network, judge._network, as_stored(folder, PROCESSOR_VECTORS).network
    new, judged, old = ([len(each.features) for each in network(SHAPES)] for network in networks)
    assert new == judged and len(set(new)) > 1 and len(set(old)) == 1


@pytest.mark.parametrize(
    ("size", "expected"),
    [((90, 30), (90, 30)), ((1, 1), (1, 1)), ((3, 320), (20, 320)), ((4096, 1024), (2048, 512))],
)
def test_a_photo_keeps_its_shape_within_bounds(size, expected, llava):
    model, photo = load(llava, tuned=False), Image.new("RGB", size)
    shrunk = model.shrink(photo)
    assert shrunk.size == model.shrink(shrunk).size == expected and photo.size == size
    assert model.read([photo], [None]).logits.isfinite().all()


def test_a_photo_goes_through_the_tower_once_for_all_its_prompts(llava):
    model, calls = load(llava, tuned=False), []
    tower = model.network.module.model.vision_tower
    tower.register_forward_hook(lambda *_: calls.append(None))
    memory = model.read([PHOTOS[0], PHOTOS[1], PHOTOS[0]], ["a", "a", "a red circle"])
    assert (len(memory), len(calls)) == (3, 2)


def test_a_photos_own_bad_prompt_is_its_own_error(llava):
    with pytest.raises(ItemError, match="must be plain text"):
        load(llava, tuned=False).read(PHOTOS[:2], [None, "<image>"])


def test_a_prompt_that_is_too_long_is_its_photos_error(tmp_path):
    model = load(tiny_pretrained.save(tmp_path, "blip"), tuned=False)
    with pytest.raises(ItemError, match=r"takes 601 tokens, and .* has room for 512"):
        model.read(PHOTOS[:1], ["a " * 600])


def test_a_decoder_that_takes_no_positions_refuses_unequal_prompts(tmp_path, monkeypatch):
    def with_bart():
        config, (images, tokenizer) = tiny_pretrained.vision_encoder_decoder()
        decoder = transformers.BartConfig(**tiny_pretrained.bart(tokenizer))
        joined = config.from_encoder_decoder_configs(
            config.encoder, decoder, decoder_start_token_id=5
        )
        return joined, (images, tokenizer)

    monkeypatch.setitem(tiny_pretrained.BUILDERS, "with_bart", with_bart)
    model = load(tiny_pretrained.save(tmp_path, "with_bart"), tuned=False)
    assert len(model.read(PHOTOS[:2], ["a", "a"])) == 2
    with pytest.raises(VaricapError, match="prompts of unequal length"):
        model.read(PHOTOS[:2], ["a", "a red circle"])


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
    network, alone = model.network, model.vocabulary.encode_text("a <image>")
    prompt = network._prepare(PHOTOS[0])["input_ids"]

    def is_right(turn):
        if turn % 2:
            return all(model.vocabulary.encode_text("a <image>") == alone for _ in range(20))
        return network._prepare(PHOTOS[0])["input_ids"].equal(prompt)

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
        named = model.network.module.named_parameters()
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
