"""A randomly initialised captioner of each family, saved as a folder."""

import importlib.util

import pytest
import torch
import transformers as tf
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

from varicap.datasets import scenes

SPECIAL = ["<pad>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
SPECIAL += ["<bos>", "<start>", "<stop>", "<video>"]
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
VISION = SIZES | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
LOUD = {"initializer_range": 0.3}  # so that captions depend on the photo, and on each position
SQUARE = {"size": {"height": 32, "width": 32}}
CROPPED = {"size": {"shortest_edge": 32}, "crop_size": 32}
NEED_TORCHVISION = ("gemma4", "lfm2_vl", "qwen2_vl", "qwen3_5", "qwen3_vl", "smolvlm")


def chat(image="<image>"):
    return (
        "{% for message in messages %}User:{% for part in message['content'] %}"
        f"{{{{ '{image}' if part['type'] == 'image' else part['text'] }}}}"
        "{% endfor %}<end_of_utterance>\n{% endfor %}Assistant:"
    )


def byte_pieces(**named):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        scenes._SENTENCES * 2, 340, special_tokens=SPECIAL, show_progress=False
    )
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        pad_token="<pad>",
        eos_token="<end_of_utterance>",
        bos_token="<bos>",
        extra_special_tokens=named,
        model_input_names=["input_ids", "attention_mask"],
    )


def word_pieces():
    pieces = BertWordPieceTokenizer()
    alphabet = list("abcdefghijklmnopqrstuvwxyz.,'-")
    pieces.train_from_iterator([*scenes._SENTENCES, "".join(alphabet)], 1, show_progress=False)
    # Training orders the pieces by chance.
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    ordered = dict.fromkeys([*special, *alphabet, *sorted(pieces.get_vocab())])
    return tf.BertTokenizer(vocab={piece: n for n, piece in enumerate(ordered)})


def text(tokenizer, **more):
    ids = {"pad_token_id": 0, "bos_token_id": 5, "eos_token_id": 1, "vocab_size": len(tokenizer)}
    return SIZES | LOUD | ids | {"num_attention_heads": 4, "num_key_value_heads": 2} | more


def bart(tokenizer):
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
    both = {f"{side}_{key}": sizes[key] for side in ("encoder", "decoder") for key in sizes}
    ids = {"pad_token_id": 0, "bos_token_id": 5, "eos_token_id": 1, "forced_eos_token_id": None}
    return both | ids | {"d_model": 32, "vocab_size": len(tokenizer), "init_std": 0.3}


def blip():
    tokenizer = word_pieces()
    ids = {"bos_token_id": 2, "sep_token_id": 3, "pad_token_id": 0, "vocab_size": len(tokenizer)}
    config = tf.BlipConfig(
        vision_config=VISION | LOUD,
        text_config=SIZES | LOUD | ids | {"num_attention_heads": 2},
        **LOUD,
    )
    return config, tf.BlipProcessor(tf.BlipImageProcessorPil(**SQUARE), tokenizer)


def blip_2(language="opt"):
    processor = tf.Blip2Processor(tf.BlipImageProcessorPil(**SQUARE), byte_pieces(), 3)
    ids = {"vocab_size": len(processor.tokenizer), "pad_token_id": 0, "eos_token_id": 1}
    opt = {"num_attention_heads": 2, "ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3}
    t5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 2}
    own = (
        SIZES | opt | {"bos_token_id": 5}
        if language == "opt"
        else t5 | {"decoder_start_token_id": 0}
    )
    config = tf.Blip2Config(
        vision_config=VISION | LOUD,
        qformer_config=SIZES | LOUD | {"num_attention_heads": 2, "vocab_size": 8},
        text_config=own | ids | {"model_type": language},
        num_query_tokens=3,
        image_token_index=2,
        **LOUD,
    )
    return config, processor


def florence2():
    tokenizer = byte_pieces(image_token="<image>")
    stage = {"patch_size": [7], "patch_stride": [8], "patch_padding": [3], "patch_prenorm": [False]}
    stage |= {"depths": [1], "embed_dim": [16], "num_heads": [2], "num_groups": [2]}
    config = tf.Florence2Config(
        vision_config=stage | LOUD | {"projection_dim": 32, "window_size": 4},
        text_config=bart(tokenizer) | {"model_type": "bart", "decoder_start_token_id": 1},
        image_token_id=2,
    )
    images = tf.CLIPImageProcessorPil(**SQUARE, do_center_crop=False, image_seq_length=17)
    return config, tf.Florence2Processor(images, tokenizer)


def gemma3():
    tokenizer = byte_pieces(image_token="<image>", boi_token="<start>", eoi_token="<stop>")
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 40}
    config = tf.Gemma3Config(
        vision_config=VISION,
        text_config=text(tokenizer, head_dim=8, **layers),
        mm_tokens_per_image=4,
        image_token_index=2,
        boi_token_index=6,
        eoi_token_index=7,
    )
    images = tf.Gemma3ImageProcessorPil(**SQUARE)
    return config, tf.Gemma3Processor(images, tokenizer, chat("<start>"), image_seq_length=4)


def gemma4():
    marks = {"boi_token": "<start>", "eoi_token": "<stop>"}
    marks |= {"audio_token": "<audio>", "boa_token": "<boa>", "eoa_token": "<eoa>"}
    images = tf.Gemma4ImageProcessorPil(patch_size=4, pooling_kernel_size=2, max_soft_tokens=70)
    processor = tf.Gemma4Processor(
        tf.Gemma4AudioFeatureExtractor(),
        images,
        byte_pieces(image_token="<image>", **marks),
        tf.Gemma4VideoProcessor(),
        chat(),
    )
    # Its last two layers use the keys of the first two.
    layers = {"layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 90}
    layers |= {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "global_head_dim": 8}
    layers |= {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 400}
    vision = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16, "patch_size": 4}
    config = tf.Gemma4Config(
        vision_config=SIZES | vision | {"pooling_kernel_size": 2, "position_embedding_size": 99},
        text_config=text(processor.tokenizer, head_dim=8, **layers),
        image_token_id=2,
    )
    return config, processor


def git():
    tokenizer = word_pieces()
    ids = {"bos_token_id": 2, "eos_token_id": 3, "vocab_size": len(tokenizer)}
    config = tf.GitConfig(vision_config=VISION, num_attention_heads=2, **SIZES, **LOUD, **ids)
    return config, tf.GitProcessor(tf.CLIPImageProcessorPil(**CROPPED), tokenizer)


def idefics3():
    tokenizer = byte_pieces()
    language = text(tokenizer, model_type="llama")
    config = tf.Idefics3Config(
        vision_config=VISION, text_config=language, image_token_id=2, pad_token_id=0, **LOUD
    )
    images = tf.Idefics3ImageProcessorPil(max_image_size={"longest_edge": 32})
    return config, tf.Idefics3Processor(images, tokenizer, 4, chat_template=chat())


def smolvlm():
    tokenizer = byte_pieces(image_token="<image>", video_token="<video>")
    language = text(tokenizer, model_type="llama")
    config = tf.SmolVLMConfig(
        vision_config=VISION, text_config=language, image_token_id=2, pad_token_id=0, **LOUD
    )
    images = tf.SmolVLMImageProcessorPil(max_image_size={"longest_edge": 32})
    return config, tf.SmolVLMProcessor(images, tokenizer, tf.SmolVLMVideoProcessor(), 4, chat())


def lfm2_vl():
    marks = {"image_start_token": "<start>", "image_end_token": "<stop>"}
    tokenizer = byte_pieces(image_token="<image>", **marks)
    config = tf.Lfm2VlConfig(
        vision_config=SIZES | {"num_attention_heads": 2, "patch_size": 16, "num_patches": 16},
        text_config=text(tokenizer, model_type="lfm2", layer_types=["conv", "full_attention"]),
        image_token_id=2,
        projector_hidden_size=32,
    )
    # So small that the larger photos are tiled.
    sizes = {"tile_size": 64, "max_tiles": 3, "min_image_tokens": 2, "max_image_tokens": 12}
    return config, tf.Lfm2VlProcessor(tf.Lfm2VlImageProcessor(**sizes), tokenizer, chat())


def llava(kind=tf.LlavaConfig, **more):
    tokenizer = byte_pieces()
    config = kind(
        vision_config=VISION | {"model_type": "clip_vision_model"},
        text_config=text(tokenizer, model_type="qwen2"),
        image_token_index=2,
        **more,
    )
    images = tf.CLIPImageProcessorPil(**CROPPED)
    return config, tf.LlavaProcessor(
        images, tokenizer, 8, "default", chat_template=chat(), num_additional_image_tokens=1
    )


def llava_next():
    tiles = {"image_grid_pinpoints": [[32, 64], [64, 64]]}
    config, plain = llava(tf.LlavaNextConfig, **tiles)
    images = tf.LlavaNextImageProcessorPil(**CROPPED, **tiles)
    return config, tf.LlavaNextProcessor(
        images, plain.tokenizer, 8, "default", chat_template=chat(), num_additional_image_tokens=1
    )


def unlisted():
    """VipLLaVA, which the table of families doesn't have."""
    return llava(tf.VipLlavaConfig, vision_feature_layers=[-1, -2])


def convolutions():
    """Its cache has states that are changed in place."""
    config, processor = llava()
    layers = {"model_type": "lfm2", "layer_types": ["conv", "full_attention"]}
    language = text(processor.tokenizer, **layers)
    vision = config.vision_config.to_dict()
    return tf.LlavaConfig(
        vision_config=vision, text_config=language, image_token_index=2
    ), processor


def paligemma():
    images = tf.SiglipImageProcessorPil(**SQUARE, image_seq_length=16)
    processor = tf.PaliGemmaProcessor(images, byte_pieces(image_token="<image>"))
    config = tf.PaliGemmaConfig(
        vision_config=VISION | {"model_type": "siglip_vision_model", "vision_use_head": False},
        text_config=text(processor.tokenizer, model_type="gemma", head_dim=8),
        image_token_index=2,
        projection_dim=32,
    )
    return config, processor


def qwen(kind, processor, videos, vision, patch, **language):
    marks = {"vision_start_token": "<start>", "vision_end_token": "<stop>"}
    tokenizer = byte_pieces(image_token="<image>", video_token="<video>", **marks)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    config = kind(
        vision_config=vision | LOUD | {"depth": 2, "num_heads": 2, "patch_size": patch},
        text_config=text(tokenizer, rope_parameters=rope, head_dim=8, **language),
        image_token_id=2,
        video_token_id=8,
        vision_start_token_id=6,
        vision_end_token_id=7,
    )
    images = tf.Qwen2VLImageProcessorPil(patch_size=patch)
    return config, processor(images, tokenizer, videos(), chat("<start><image><stop>"))


def qwen2_vl():
    vision = {"embed_dim": 16, "hidden_size": 32}
    return qwen(tf.Qwen2VLConfig, tf.Qwen2VLProcessor, tf.Qwen2VLVideoProcessor, vision, 56)


def qwen3_vl():
    vision = {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 32}
    vision |= {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16}
    return qwen(tf.Qwen3VLConfig, tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor, vision, 56)


def qwen3_5():
    vision = {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 32}
    layers = {"layer_types": ["linear_attention", "full_attention"], "partial_rotary_factor": 1.0}
    layers |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
    layers |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    layers |= {"vocab_size": 341}  # its tokenizer adds a token
    processors = tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor
    return qwen(tf.Qwen3_5Config, *processors, vision, 56, **layers)


def vision_encoder_decoder():
    tokenizer = byte_pieces()
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 5, "eos_token_id": 1}
    decoder = tf.GPT2Config(n_embd=24, n_layer=2, n_head=2, **ids, **LOUD)
    config = tf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        tf.ViTConfig(**VISION, **LOUD), decoder, decoder_start_token_id=5
    )
    return config, (tf.ViTImageProcessorPil(**SQUARE), tokenizer)


BUILDERS = {
    each.__name__: each
    for each in (
        *(blip, blip_2, florence2, gemma3, git, idefics3, llava, llava_next, paligemma),
        *(gemma4, lfm2_vl, qwen3_5),
        *(qwen2_vl, qwen3_vl, smolvlm, unlisted, convolutions, vision_encoder_decoder),
    )
} | {"blip_2_t5": lambda: blip_2("t5")}


def save(folder, family):
    if family in NEED_TORCHVISION and not importlib.util.find_spec("torchvision"):
        pytest.skip("its processor needs torchvision")
    config, processors = BUILDERS[family]()
    torch.manual_seed(0)
    network = tf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for weight in network.parameters():  # some start at zero, which would hide the photo
            weight += 0.1 * torch.randn_like(weight)
    if family == "florence2":
        network.generation_config.forced_bos_token_id = 5
    for part in (network, *(processors if isinstance(processors, tuple) else [processors])):
        part.save_pretrained(folder)
    return folder


def save_vqa(folder):
    config, processor = blip()
    processor.tokenizer.add_tokens(["yes", "no"])
    config.text_config.vocab_size = len(processor.tokenizer)
    torch.manual_seed(0)
    for part in (tf.BlipForQuestionAnswering(config), processor):
        part.save_pretrained(folder)
    return folder


def save_sentences(folder):
    tokenizer = word_pieces()
    torch.manual_seed(0)
    config = tf.BertConfig(vocab_size=len(tokenizer), num_attention_heads=2, **SIZES, **LOUD)
    for part in (tf.BertModel(config), tokenizer):
        part.save_pretrained(folder)
    return folder
