"""What transformers' model classes do with positions and padding, by config.json's model_type.

tests/producers/test_tokenizers.py checks each entry against the class itself.
"""

from ortmetrics._data.description import Description
from ortmetrics._errors import ModelError

# These count their tokens from the padding id plus one, which leaves them fewer positions.
COUNT_AFTER_PAD_ID = {
    "camembert",
    "data2vec-text",
    "esm",
    "ibert",
    "layoutlmv3",
    "lilt",
    "longformer",
    "luke",
    "markuplm",
    "mpnet",
    "roberta",
    "roberta-prelayernorm",
    "xlm-roberta",
    "xlm-roberta-xl",
    "xmod",
}
# These number every place in a row, padding too, from this first position.
FIRST_POSITIONS = {
    "albert": 0,
    "bert": 0,
    "big_bird": 0,
    "convbert": 0,
    "deberta": 0,
    "deberta-v2": 0,
    "distilbert": 0,
    "electra": 0,
    "ernie": 0,
    "fnet": 0,
    "layoutlm": 0,
    "megatron-bert": 0,
    "mobilebert": 0,
    "modernbert": 0,
    "mra": 2,
    "nystromformer": 2,
    "rembert": 0,
    "squeezebert": 0,
    "yoso": 2,
}
# Padding gets past their mask: by convolution, by pooling, or by attention that is approximate.
SEE_PADDING = {"big_bird", "convbert", "fnet", "funnel", "mobilebert", "nystromformer", "yoso"}

# Decoders classify a row by its last token that is not the config's pad_token_id.
ABSOLUTE_DECODERS = {"biogpt", "ctrl", "gpt2", "gpt_bigcode", "gpt_neo", "openai-gpt"}
# Padding on the left moves nothing for these: they use distances, or count from the mask.
RELATIVE_DECODERS = {
    "bloom",
    "falcon",
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt_neox",
    "gptj",
    "llama",
    "mistral",
    "mixtral",
    "olmo2",
    "opt",
    "phi",
    "phi3",
    "qwen2",
    "qwen3",
    "smollm3",
    "stablelm",
    "starcoder2",
}

# The class that loads a tokenizer whose files name none.
TOKENIZER_CLASSES = {
    "albert": "Albert",
    "bart": "Roberta",
    "bert": "Bert",
    "big_bird": "BigBird",
    "camembert": "Camembert",
    "convbert": "Bert",
    "deberta": "Deberta",
    "deberta-v2": "DebertaV2",
    "distilbert": "Bert",
    "electra": "Bert",
    "ernie": "Bert",
    "funnel": "Funnel",
    "gemma": "Gemma",
    "gemma2": "Gemma",
    "gemma3_text": "Gemma",
    "gpt2": "GPT2",
    "gpt_neo": "GPT2",
    "gpt_neox": "GPTNeoX",
    "gptj": "GPT2",
    "layoutlm": "Bert",
    "longformer": "Roberta",
    "megatron-bert": "Bert",
    "mobilebert": "MobileBert",
    "mpnet": "MPNet",
    "opt": "GPT2",
    "roberta": "Roberta",
    "squeezebert": "Bert",
    "t5": "T5",
    "xlm-roberta": "XLMRoberta",
    "xlnet": "XLNet",
}


def type_of(model: Description) -> str:
    return str(model.files.config.get("model_type", ""))


def is_encoder(model: Description) -> bool:
    """Known to see the tokens on both sides of each one."""
    name = type_of(model)
    listed = name in COUNT_AFTER_PAD_ID or name in FIRST_POSITIONS
    return listed and not model.files.config.get("is_decoder")


def require_next_token_model(model: Description) -> None:
    """A model that sees the next token, or tags this one, gives a perplexity that means nothing."""
    architectures = str(model.files.config.get("architectures"))
    if is_encoder(model) or "MaskedLM" in architectures or "Classification" in architectures:
        raise ModelError(
            "the model's config.json describes an encoder or a classifier, which does not predict "
            "the next token, so it has no perplexity; give it samples with labels"
        )


def pad_id(model: Description) -> int | None:
    value = model.files.config.get("pad_token_id")
    return value if isinstance(value, int) and value >= 0 else None


def padding_position(model: Description) -> int | None:
    """For a model that counts its tokens from the position after this one."""
    name, given = type_of(model), pad_id(model)
    if name not in COUNT_AFTER_PAD_ID:
        return None
    return 1 if name == "mpnet" or given is None else given  # MPNet does not read its config


def context_length(model: Description) -> int | None:
    """The most tokens that the model takes."""
    length = model.files.config.get("n_positions") or model.files.config.get(
        "max_position_embeddings"
    )
    if not isinstance(length, int) or length <= 0:
        return model.files.genai_config.get("context_length")
    padding = padding_position(model)
    return length if padding is None else length - padding - 1


def has_position_table(model: Description) -> bool:
    """Such a model has no embedding for a token past its context length."""
    name, config = type_of(model), model.files.config
    if config.get("position_embedding_type", "absolute") != "absolute":
        return False
    if not config.get("position_biased_input", True):  # DeBERTa's switch for its table
        return False
    is_encoder_type = name in COUNT_AFTER_PAD_ID or name in FIRST_POSITIONS
    return (is_encoder_type and name != "modernbert") or name in ABSOLUTE_DECODERS or name == "opt"
