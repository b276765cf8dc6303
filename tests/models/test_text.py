import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwinnow.models.text import count_tokens, split_identifier, terms


@pytest.mark.parametrize(
    ("variant", "canonical"),
    [
        ("sendInvoices", "send the invoice"),
        ("send_invoice", "Sending invoices"),
        ("GitHub", "github"),
        ("merge PDFs", "merge pdf"),
        ("处理ＰＤＦ文件", "pdf 文件"),
    ],
)
def test_terms_normalize_spelling_variants(variant, canonical):
    assert set(terms(canonical)) <= set(terms(variant))
    assert terms(canonical)


def test_terms_are_chinese_ngrams_without_stop_words():
    assert terms("请帮我查天气") == ["查", "天", "气", "查天", "天气"]
    assert "请假" in terms("申请请假")


def test_identifier_is_split_into_words():
    assert split_identifier("getHTTPStatus_v2") == "get HTTP Status v2"


def test_count_tokens_estimates_english_and_chinese():
    assert count_tokens("Fetch a page, then summarize it.") == 8
    assert count_tokens("总结网页") == 4


@given(st.text())
def test_terms_are_never_blank(text):
    assert all(term.strip() for term in terms(text))
