"""Tiny image-text models with random weights, one for each family, with that family's own processor."""

from unittest import mock

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "pad_token_id": 0,
    "eos_token_id": 1,
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
SQUARE = {"height": 28, "width": 28}


def tokenizer_with(**marks):
    special = ["<pad>", "<eos>", "<bos>", *marks.values()]
    vocabulary = {
        token: n for n, token in enumerate([*special, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    }
    bytewise = Tokenizer(models.BPE(vocabulary, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise,
        pad_token="<pad>",
        eos_token="<eos>",
        bos_token="<bos>",
        extra_special_tokens=marks,
    )


def chat_with(image):
    return (
        "{% for message in messages %}{{ message.role }}: {% for part in message.content %}"
        f"{{{{ part.text or '{image}' }}}}{{% endfor %}}\n{{% endfor %}}assistant:"
    )


def without_videos():
    """A video processor needs torchvision, of which there is no build for the tests' torch."""
    return mock.patch.object(transformers.ProcessorMixin, "check_argument_for_proper_class")


def llava():
    tokenizer = tokenizer_with(image_token="<image>")
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 28}, crop_size=SQUARE)
    processor = transformers.LlavaProcessor(
        images,
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=chat_with("<image>"),
    )
    config = transformers.LlavaConfig(
        vision_config=VISION | {"model_type": "clip_vision_model", "image_size": 28, "patch_size": 14},
        text_config=TEXT | {"model_type": "llama", "vocab_size": len(tokenizer)},
        image_token_index=tokenizer.image_token_id,
        vision_feature_layer=-1,
    )
    return transformers.LlavaForConditionalGeneration(config), processor


def _qwen(processor_class, config_class, model_class, vision, patch_size):
    tokenizer = tokenizer_with(
        image_token="<|image_pad|>",
        video_token="<|video_pad|>",
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
    )
    images = transformers.Qwen2VLImageProcessorPil(
        patch_size=patch_size, min_pixels=56 * 56, max_pixels=128 * 128
    )
    with without_videos():
        processor = processor_class(
            images, tokenizer, None, chat_template=chat_with("<|vision_start|><|image_pad|><|vision_end|>")
        )
    rope = {"rope_type": "default", "rope_theta": 10000, "mrope_section": [4, 2, 2]}
    config = config_class(
        text_config=TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config={"depth": 1, "num_heads": 1, "hidden_size": 16, "intermediate_size": 16} | vision,
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        vision_start_token_id=tokenizer.vision_start_token_id,
        vision_end_token_id=tokenizer.vision_end_token_id,
    )
    return model_class(config), processor


def qwen2_5_vl():
    return _qwen(
        transformers.Qwen2_5_VLProcessor,
        transformers.Qwen2_5_VLConfig,
        transformers.Qwen2_5_VLForConditionalGeneration,
        {"out_hidden_size": 32, "fullatt_block_indexes": [0]},
        patch_size=14,
    )


def qwen3_vl():
    return _qwen(
        transformers.Qwen3VLProcessor,
        transformers.Qwen3VLConfig,
        transformers.Qwen3VLForConditionalGeneration,
        {"out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        patch_size=16,
    )


def gemma3(sliding_window=1024):
    tokenizer = tokenizer_with(
        boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>"
    )
    processor = transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessorPil(size=SQUARE),
        tokenizer,
        chat_template=chat_with("<start_of_image>"),
        image_seq_length=4,
    )
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": sliding_window}
    config = transformers.Gemma3Config(
        text_config=TEXT | layers | {"vocab_size": len(tokenizer), "tie_word_embeddings": False},
        vision_config=VISION | {"image_size": 28, "patch_size": 14},
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )
    return transformers.Gemma3ForConditionalGeneration(config), processor


def gemma3_past_its_window():
    return gemma3(sliding_window=40)


def internvl():
    tokenizer = tokenizer_with(
        start_image_token="<img>",
        end_image_token="</img>",
        context_image_token="<IMG_CONTEXT>",
        video_token="<video>",
    )
    with without_videos():
        processor = transformers.InternVLProcessor(
            transformers.GotOcr2ImageProcessorPil(size=SQUARE, max_patches=3),
            tokenizer,
            None,
            image_seq_length=1,
            chat_template=chat_with("<IMG_CONTEXT>"),
        )
    config = transformers.InternVLConfig(
        vision_config=VISION | {"image_size": [28, 28], "patch_size": [14, 14]},
        text_config=TEXT | {"model_type": "qwen2", "vocab_size": len(tokenizer)},
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=1,
    )
    return transformers.InternVLForConditionalGeneration(config), processor


def paligemma(chat_template=None):
    tokenizer = tokenizer_with(image_token="<image>")
    images = transformers.SiglipImageProcessorPil(size=SQUARE)
    images.image_seq_length = 4
    processor = transformers.PaliGemmaProcessor(images, tokenizer, chat_template=chat_template)
    config = transformers.PaliGemmaConfig(
        vision_config=VISION | {"image_size": 28, "patch_size": 14, "projection_dim": 32},
        text_config=TEXT | {"vocab_size": len(tokenizer)},
        image_token_index=tokenizer.image_token_id,
        projection_dim=32,
        hidden_size=32,
        tie_word_embeddings=False,
    )
    return transformers.PaliGemmaForConditionalGeneration(config), processor


def paligemma_with_chat():
    """Its image attends to the question, so there is nothing to share, though its prompt looks like it."""
    return paligemma(chat_with("<image>").replace("{{ message.role }}: ", "").removesuffix("assistant:"))


def tiny(family):
    """With weights so large that a reply depends on every token and pixel."""
    torch.manual_seed(0)
    model, processor = globals()[family]()
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=0.3)
    model.generation_config.update(pad_token_id=0, eos_token_id=1)
    # It must not reply with an image's mark, which only a prompt may hold.
    model.generation_config.suppress_tokens = sorted(set(processor.tokenizer.all_special_ids) - {1})
    return model.eval(), processor


def saved_files(folder, family="llava"):
    for part in tiny(family):
        part.save_pretrained(folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}
