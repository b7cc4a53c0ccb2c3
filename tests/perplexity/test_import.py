import json

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, normalizers, processors, trainers

import undula
from helpers import Server, modules_after

transformers = pytest.importorskip("transformers")

SENTENCE = "The river rose overnight, and flooded the lower part of the town. "
TEXTS = ["a", " Two  spaces,\r\nand “quotes”.", "潮が変わった。👩‍🔬", SENTENCE * 3]


def their_loss(model, tokenizer, text):
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False).input_ids]])
    with torch.no_grad():
        return model(input_ids=ids, labels=ids).loss.item(), ids.shape[1] - 1


def assert_agrees(source, texts, answers):
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for text, answer in zip(texts, answers, strict=True):
        loss, count = their_loss(model, tokenizer, text)
        assert answer["token_count"] == count
        assert -answer["log_likelihood"] / count == pytest.approx(loss, abs=1e-3)
        assert "".join(text[token["start"] : token["end"]] for token in answer["tokens"]) == text


def test_distilgpt2_is_served_with_the_loss_of_transformers(tmp_path):
    name = "distilbert/distilgpt2"
    try:
        pytest.importorskip("huggingface_hub").hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"{name} cannot be had: {error}")
    undula.import_model(name, out=tmp_path / "gpt", context=128)
    with Server("--models", tmp_path) as server:
        assert_agrees(name, TEXTS, server.post("/perplexity", texts=TEXTS, per_token=True)["results"])
        assert server.post("/perplexity", text="<|endoftext|>")["token_count"] > 1


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A tiny Llama, whose tokenizer marks the start of a text and adds its own start token."""
    folder, tokenizer = tmp_path_factory.mktemp("llama"), Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Metaspace()
    special = ["<s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer.train_from_iterator(
        SENTENCE.split(), trainers.BpeTrainer(vocab_size=320, special_tokens=special)
    )
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>").save_pretrained(folder)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=320, max_position_embeddings=256, initializer_range=0.3, **shape
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def bundle(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundles") / "llama"
    undula.import_model(source, out=out, validation=[SENTENCE * 40])
    return out


def test_a_folder_is_imported_and_runs_without_torch(source, bundle):
    model = undula.load(bundle)
    scores = model.perplexity_many(TEXTS, per_token=True)
    assert_agrees(source, TEXTS, [score.model_dump() for score in scores])
    assert all(0 <= score.percentile <= 100 for score in scores)
    loaded = modules_after(f"import undula; undula.load({str(bundle)!r}).perplexity('a')")
    assert not loaded & {"torch", "transformers"}


def test_a_long_text_has_the_tokens_that_its_own_tokenizer_gives(source, bundle):
    text, tokenizer = SENTENCE * 200, transformers.AutoTokenizer.from_pretrained(source)
    assert (
        undula.load(bundle).windows.encoder.ids(text) == tokenizer(text, add_special_tokens=False).input_ids
    )


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "llama"}, "is too large: it has 6,738 million parameters"),
        ({"model_type": "mine", "auto_map": {"AutoModelForCausalLM": "mine.Model"}}, "needs remote code"),
        ({"model_type": "t5"}, "is not a causal language model"),
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "is not a causal language model"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(undula.UndulaError) as refusal:
        undula.import_model(tmp_path, out=tmp_path / "out")
    assert str(refusal.value).startswith(f"{tmp_path} {cause}")
    assert not (tmp_path / "out").exists()


def test_an_imported_model_is_neither_fine_tuned_nor_overwritten(source, bundle, tmp_path):
    with pytest.raises(undula.UndulaError, match="not an imported one"):
        undula.train_language([SENTENCE * 50], out=tmp_path / "out", from_=bundle)
    with pytest.raises(undula.UndulaError, match="already exists"):
        undula.import_model(source, out=bundle)
