import pytest

from skillwinnow import InputError, Library


def load_config(directory, text):
    (directory / "skillwinnow.toml").write_text(text)
    return Library.open(directory).config


def test_config_accepts_bom_crlf_quoted_numbers_and_key_variants(tmp_path):
    text = '\ufeff[Weights]\r\nemail.send = "0.5"\r\n[verify]\r\nMax-Drop = "0.1"\r\n'
    config = load_config(tmp_path, text)
    assert (config.weights, config.verify.max_drop) == ({"email.send": 0.5}, 0.1)


def test_thresholds_table_overrides_any_preset(tmp_path):
    config = load_config(tmp_path, 'preset = "high-stakes"\n[thresholds]\nmin_runs = 10')
    assert (config.get_thresholds().min_runs, config.get_thresholds().confidence) == (10, 0.9)
    exploratory = config.get_thresholds("exploratory")
    assert (exploratory.min_runs, exploratory.confidence) == (10, 0.5)


def test_routing_table_selects_embedding_model(tmp_path):
    assert load_config(tmp_path, '[routing]\nembeddings = "none"').embeddings == "none"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('pin = ["a"]', "'pin'; did you mean 'pins'"),
        ("[verify]\nmax_drops = 1", r"'max_drops' in \[verify\]"),
        ('[verify]\nmax_drop = "lots"', "max_drop"),
        ('[verify]\npins = ["a"]', "above the first"),
        ('[aliases]\npins = "a"', "above the first"),
        ('[weights]\ndisabled = ["a"]', "above the first"),
        ("[weights]\na = 20", "from 0.1 to 1"),
        ("weights = 3", "must be a table"),
        ("\npreset = careful", "line 2"),
        pytest.param("a = " + "[" * 5000, "nested", id="deep nesting"),
        ('preset = "careful"', "unknown preset"),
        ("[thresholds]\nconfidence = 2", "confidence"),
        ("[watch]\nmax_skills = 0", "max_skills"),
        ("[routing]\ntop = 3", r"'top' in \[routing\]"),
        ('embeddings = "a"\n[routing]\nembeddings = "b"', "different values"),
    ],
)
def test_open_rejects_invalid_config(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_config(tmp_path, text)
