"""Tokenization and token count estimates for English and Chinese, without a model."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CJK_RUN_OR_WORD = re.compile(rf"([{_CJK}]+)|([^\W\d_{_CJK}]+\d*|\d+)")
_TOKEN_PIECE = re.compile(r"[A-Za-z]{1,9}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\n+|[^\x00-\x7f]")
_PLURAL_ACRONYM = re.compile(r"^([b-df-hj-np-tv-xz]{3,})s$")  # the stemmer leaves `pdfs` as it is
NON_LATIN_LETTER = re.compile(r"[^\W\d\x00-\u024f]")
_LATIN_WORD = re.compile(r"[A-Za-z\xc0-\u024f]{2,}")
_STOP_WORD_TEXT = (
    "a an and are as at be but by can could do does for from has have how i if in into is it its "
    "me my of on or our please s so some t that the their them then there these they this to us "
    "was we what when which will with would you your"
)
STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())
_CHINESE_STOP_WORDS = re.compile(
    "我们|我想要|我想|我需要|需要|请问|帮我|帮忙|可以|一下|一个|一些|这个|那个|什么|怎么|如何|好的|是否"
    "|[的了吗呢吧啊我你您是和或]|(?<![申邀聘])请(?![求假])"
)


def is_latin(text: str) -> bool:
    """Return whether at least half of the words are Latin, counting two other letters as a word."""
    if text.isascii():
        return True
    return 2 * len(_LATIN_WORD.findall(text)) >= len(NON_LATIN_LETTER.findall(text))


def split_identifier(name: str) -> str:
    """Split an identifier into words: `getHTTPStatus_v2` is `get HTTP Status v2`."""
    return re.sub(r"[-_./:]+", " ", _CAMEL_CASE_BOUNDARY.sub(" ", name))


def extract_words(text: str) -> list[str]:
    """Return the unstemmed, case-folded words of non-CJK scripts, without stop words."""
    return list(chain.from_iterable(map(_extract_chunk_words, text.split())))


@lru_cache(maxsize=1 << 16)
def _extract_chunk_words(chunk: str) -> list[str]:
    tokens = (
        word.casefold()
        for _, word in _CJK_RUN_OR_WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", chunk))
    )
    return [word for word in tokens if word and word not in STOP_WORDS]


def terms(text: str) -> list[str]:
    """Return the index terms of `text`: word stems, and character unigrams and bigrams of CJK."""
    if not text.isascii():
        text = _CHINESE_STOP_WORDS.sub(" ", unicodedata.normalize("NFKC", text))
    return list(chain.from_iterable(map(_extract_chunk_terms, text.split())))


@lru_cache(maxsize=1 << 16)
def _extract_chunk_terms(chunk: str) -> list[str]:
    tokens: list[str] = []
    for cjk_run, word in _CJK_RUN_OR_WORD.findall(chunk):
        if cjk_run:
            tokens += [*cjk_run, *map("".join, pairwise(cjk_run))]
        else:
            tokens += _stem_word(word)
    return tokens


def _stem_word(word: str) -> list[str]:
    # `GitHub` must match both `github` and `git hub`.
    parts = dict.fromkeys(
        [*_CAMEL_CASE_BOUNDARY.sub(" ", word).casefold().split(), word.casefold()]
    )
    stemmer = Stemmer.Stemmer("english", 0)  # stemmers are not thread-safe
    stems = stemmer.stemWords([part for part in parts if part not in STOP_WORDS])
    return [_PLURAL_ACRONYM.sub(r"\1", stem) for stem in stems]


def count_tokens(text: str) -> int:
    """Estimate the number of language model tokens in `text`."""
    return len(_TOKEN_PIECE.findall(text))
