"""Saves tiny models under the IDs that the official templates load. A preset's base runs this.

Usage: python -m stand_in_models.make FOLDER MODEL...
"""

import sys
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEXT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}


def byte_tokenizer(kind, special, **roles):
    vocabulary = {
        token: n for n, token in enumerate([*special, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    }
    bytewise = Tokenizer(models.BPE(vocabulary, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens(special)
    return kind(tokenizer_object=bytewise, **roles)


def florence(folder):
    from stand_in_models.florence import BrightnessModel, BrightnessProcessor
    from stand_in_models.florence_configuration import BrightnessConfig

    BrightnessConfig.register_for_auto_class()
    BrightnessModel.register_for_auto_class("AutoModelForCausalLM")
    BrightnessProcessor.register_for_auto_class()
    model = BrightnessModel(BrightnessConfig())
    model.tokens.data = torch.tensor([1.0, 2.0])
    model.save_pretrained(folder / "SushantGautam/Florence-2-vqa-demo")
    words = Tokenizer(models.WordLevel({"<pad>": 0, "dark": 1, "light": 2}, unk_token="<pad>"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    for part in (model.config, BrightnessProcessor(transformers.CLIPImageProcessor(), tokenizer)):
        part.save_pretrained(folder / "microsoft/Florence-2-base-ft")


def diffusion(folder):
    from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
    from peft import LoraConfig, get_peft_model_state_dict

    blocks = {"block_out_channels": (8,), "norm_num_groups": 2, "layers_per_block": 1}
    (folder / "vocab.json").write_text('{"<|startoftext|>": 0, "<|endoftext|>": 1}')
    (folder / "merges.txt").write_text("#version: 0.2\n")
    unet = UNet2DConditionModel(
        4, down_block_types=["DownBlock2D"], up_block_types=["UpBlock2D"], cross_attention_dim=16, **blocks
    )
    # The template takes 50 steps in half precision, which is slow here. So they are taken on 4 by 4 values,
    # of which three blocks make 16 by 16 pixels.
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        **blocks | {"block_out_channels": (8,) * 3},
    )
    pipeline = StableDiffusionPipeline(
        vae=vae,
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=2, **TEXT)),
        tokenizer=transformers.CLIPTokenizer(
            folder / "vocab.json", folder / "merges.txt", model_max_length=8
        ),
        unet=unet,
        scheduler=DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=transformers.CLIPImageProcessor(),
        requires_safety_checker=False,
    )
    # The template's, and our starter's.
    for owner in ("runwayml", "stable-diffusion-v1-5"):
        pipeline.save_pretrained(folder / owner / "stable-diffusion-v1-5")
    unet.add_adapter(LoraConfig(r=1, target_modules=["to_q"]))
    pipeline.save_lora_weights(folder / "waitwhoami/sd-kvasir-imagen-demo", get_peft_model_state_dict(unet))


def paligemma(folder):
    from peft import LoraConfig, get_peft_model

    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<image>"]
    tokenizer = byte_tokenizer(transformers.GemmaTokenizerFast, special)
    images = transformers.SiglipImageProcessor(size={"height": 28, "width": 28})
    images.image_seq_length = 4
    processor = transformers.PaliGemmaProcessor(images, tokenizer)
    config = transformers.PaliGemmaConfig(
        vision_config=TEXT | {"image_size": 28, "patch_size": 14, "projection_dim": 16},
        text_config=TEXT | {"vocab_size": len(tokenizer), "num_key_value_heads": 1, "head_dim": 16},
        image_token_index=special.index("<image>"),
        projection_dim=16,
        hidden_size=16,
    )
    model = transformers.PaliGemmaForConditionalGeneration(config)
    for part in (model, processor):
        part.save_pretrained(folder / "google/paligemma-3b-pt-224")
    adapted = get_peft_model(model, LoraConfig(r=1, target_modules=["q_proj"]))
    adapted.save_pretrained(folder / "SushantGautam/Kvasir-VQA-x1-pali3b-lora")


def qwen(folder):
    special = ["<|endoftext|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    tokenizer = byte_tokenizer(transformers.PreTrainedTokenizerFast, special, pad_token=special[0])
    chat = (
        "{% for message in messages %}{% for part in message.content %}"
        "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}{% endfor %}"
    )
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=16),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(),
        chat_template=chat,
    )
    rope = {"rope_type": "default", "rope_theta": 10000, "mrope_section": [4, 2, 2]}
    text = {"vocab_size": len(tokenizer), "num_key_value_heads": 1, "head_dim": 16, "rope_parameters": rope}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1, "out_hidden_size": 16}
    config = transformers.Qwen3VLConfig(
        text_config=TEXT | text,
        vision_config=vision | {"deepstack_visual_indexes": [0]},
        vision_start_token_id=1,
        vision_end_token_id=2,
        image_token_id=3,
        video_token_id=4,
    )
    for part in (transformers.Qwen3VLForConditionalGeneration(config), processor):
        part.save_pretrained(folder / "sosoai/qwen3_vl_2b_lora_v1")


def blip(folder):
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ndark\nlight\n")
    tokenizer = transformers.BertTokenizerFast(str(folder / "vocab.txt"))
    tokens = {"vocab_size": 7, "bos_token_id": 2, "sep_token_id": 3}
    config = transformers.BlipConfig(
        text_config=TEXT | tokens, vision_config=TEXT | {"image_size": 32}, projection_dim=16
    )
    images = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    for part in (
        transformers.BlipForQuestionAnswering(config),
        transformers.BlipProcessor(images, tokenizer),
    ):
        part.save_pretrained(folder / "Salesforce/blip-vqa-base")


if __name__ == "__main__":
    torch.manual_seed(0)
    for name in sys.argv[2:]:
        globals()[name](Path(sys.argv[1]))
