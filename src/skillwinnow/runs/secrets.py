"""Detect and mask credentials in text.

A match either consumes what it scans or scans a bounded number of characters, so masking takes
linear time.
"""

import re
import string
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress, filterfalse, repeat

MASK = "[masked]"
_Span = tuple[int, int]

_PRIVATE_KEY_START = "-----BEGIN"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END[A-Z ]{0,45}-----|\Z)"
)
_MIN_TOKEN_LENGTH = 13
_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9])(?=[\w+/.-]{13})(?:
        (?:sk|pk|rk)[-_](?=[\w-]{0,200}(?:[0-9A-Z]|[a-z]{16}))[\w-]{16,}
      | (?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|xox[abeprs]-|xapp-|gsk_|xai-|whsec_
          |ya29\.|AIza|dop_v1_|shpat_|SG\.)(?=[\w.-]{0,200}(?:[0-9A-Z]|[a-z]{16}))[\w.-]{10,}
      | (?:AKIA|ASIA|LTAI)[A-Za-z0-9]{12,}
      | eyJ[\w-]{8,}(?:\.[\w-]+){0,2}
      # No vendor prefix: hexadecimal, or a mix of upper case, lower case and digits.
      | (?=[\w+/-]{32})(?P<random>
          (?=[A-Za-z]{0,64}+\d)(?=[a-z0-9]{0,64}+[A-Z])(?=[A-Z0-9]{0,64}+[a-z])[A-Za-z0-9+]{32,}=*
        | (?=(?:[a-z0-9+/]{0,12}+[A-Z]){10})[A-Za-z0-9+/]{40}(?![\w/])
        | (?=(?:[a-z0-9_-]{0,12}+[A-Z]){10})(?=[A-Z0-9_-]{0,20}+[a-z])(?=\D{0,40}+\d)[\w-]{32,}
        | [0-9a-f]{32,}
      )
    )""",
    re.VERBOSE | re.ASCII,
)
_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_+/.-").encode()
_TOKEN_CHARACTER_FLAGS = bytes(byte in _TOKEN_CHARACTERS for byte in range(256))
# Most ids are hexadecimal, or too short for a token and without a separator after any label.
_PLAIN_NAME = re.compile(r"[0-9a-f-]*+|[\w.-]{0,12}", re.ASCII)
_CHECKSUM_LABEL = re.compile(r"(?:commit|blob|tree|sha\d{0,3}|md5|revision|提交)[\s:：/=]{0,2}\Z")

# The patterns below match lower-case text, at the offset of one of these keywords.
_KEYWORDS = (
    *("pass", "pw", "pin", "secret", "token", "credential", "key", "auth", "bearer", "cookie"),
    *("-u ", "--user", "://", "sig", "hooks.", "mysql", "login ", "identified "),
    *("密", "秘钥", "私钥", "口令", "令牌", "凭证", "凭据", "授权码"),
)
_QUOTED = r"""\\{0,4}"[^"\n]{1,200}"|'[^'\n]{1,200}'|`[^`\n]{1,200}`|[“‘「][^”’」\n]{1,200}[”’」]"""
_UNQUOTED = r"[^\s，。；、]"
_VALUE = rf"(?P<value>{_QUOTED}|{_UNQUOTED}{{1,200}})"
_VALUE_TAIL = re.compile(f"{_UNQUOTED}*")
_COMMAND_SYNTAX = re.compile(
    rf"""(?:
        (?:mysql|(?<=ssh)pass|login)[^\n|;&]{{0,100}}?\ -p\ ?
      | authorization\\{{0,4}}["']?\]?\ ?[:=]\ ?\\{{0,4}}["']?
        (?:bearer|basic|token|digest|[a-z]{{3,10}}(?=\ \S{{12}}))[ ]
      | identified\ by[ ](?=["'])
      | (?<=[?&-])sig(?:nature)?= | hooks\.slack\.com/services/
      | (?<!\S)(?:-u|--user)\ [^\s:]{{1,64}}:
    )({_QUOTED}|{_UNQUOTED}+)
    | cookie:\ ?([^\s;=]{{1,100}}=[^\s;]*(?:;\ ?[^\s;]+)*)
    | ://[^\s/:@]{{0,64}}:([^\s/]{{1,200}})@""",
    re.VERBOSE,
)
_LABELLED_VALUE = re.compile(
    rf"""
    (?P<label>pass(?:word|wd|phrase|code)?|pwd?|pin|secret|token|credentials?|key|auth(?:orization)?
      |bearer|密[码碼钥鑰]|[秘私]钥|口令|令牌|凭[证据]|授权码)
    (?P<suffix>[_-][a-z0-9_]{{1,20}}+|\d{{1,2}}+)?
    (?:
      >(?=[^<\n]{{1,200}}</)(?P<element>[^<]+)
    | (?:
        # define('PASSWORD', 'x'), setPassword("x") and a name followed by a `value` key.
        (?P<argument>["'],\s{{0,8}}|\()(?=(?:{_QUOTED})\ ?\))
      | \\{{0,4}}["']?,?\s{{1,80}}+\\{{0,4}}["']?value\\{{0,4}}["']?\ ?[:=]\ {{0,8}}
      | \\{{0,4}}["'`*\]]{{0,3}}+
        (?:\ ?[(（][^()（）\n]{{1,40}}[)）] | \ (?:for|of|to|on)(?:\ [^\s:=]{{1,40}}+){{1,4}}?)??
        (?:
          # An optional type annotation, then an assignment operator.
          (?:\??:?\ ?(?:&|optional\[|final\[)?(?:secret)?(?:str|string|bytes)\]?\??
            (?:\ ?\|\ ?(?:none|null|undefined))?(?=\ {{0,80}}=))?
          [ \t]{{0,80}}+(?:=>|:=|={{1,3}}|[:：＝])\*{{0,2}}(?:\s{{0,80}}+[|>]-?(?=\n))?\s{{0,80}}+
          (?:[bfr](?=["']))?
        | (?P<verb>
            \ (?:is|was)(?:\ now|\ still)?:?\ {{1,8}}
          | \ ?(?:就是|是|为|為|(?:设置?|修?改|更新|重置|换)[为成])[:：]?\ {{0,8}}
          )
        )
      | (?P<space>\ to\ |\ ?\|\ ?|\ ?->\ ?|[ \t]{{1,8}}|(?<![a-z0-9]))
      )
      {_VALUE}
    )""",
    re.VERBOSE,
)
_PASSWORD_LABEL = re.compile(r"pass(?:word|wd|phrase|code)|pwd|密[码碼]|口令")
_SECRET_LABEL = re.compile(r"secret|token|credentials?|密[钥鑰]|[秘私]钥|令牌|授权码")
# The text before `key`, `pass` or `pw` that makes it the name of a credential.
_CREDENTIAL_PREFIX = re.compile(
    r"(?:(?:api|access|account|private|secret|license|encryption|signing|master) ?|\w_|[?&-])\Z"
)
_DATA_KEY_PREFIX = re.compile(
    r"(?:primary|foreign|sort|partition|cache|hash|range|unique|row|group|lookup|issue|project"
    r"|object|public|idempotency|first|second|single|one|two|multi|low|high|next|eos|pad)[ _-]\Z"
)
_METADATA_SUFFIX = re.compile(
    r"[_-](?:count|limit|usage|budget|type|file|path|dir|name|id|url|uri|length|len|size|field|min"
    r"|max|policy|reset|expir|ttl|rate|required|enabled|stdin|based|manager|env|args)[a-z_]*"
)
_PLACEHOLDER = re.compile(
    r"""none|null|nil|true|false|undefined|required|optional|str|string|int|bytes
    | \[masked\W* | \W{1,3} | [*•.]+
    | \$\{[a-z_]+\} | \$[a-z_]*(?:_[a-z]+|key|token|password|secret)
    | \$?\{\{.* | <[a-z_-]+> | (?:os\.environ|os\.getenv|process\.env)\b.*""",
    re.VERBOSE,
)
# Words that follow "the password is" in a sentence that does not disclose it.
_PREDICATE = re.compile(
    r"""(?:un|in)?(?:correct|valid|secure|safe|known|set|changed|available|used)|wrong|right|not|no
    |too|very|an?|the|my|your|our|in|on|at|to|for|also|only|just|always|never|still|now|being|empty
    |blank|missing|weak|strong|long|short|fine|ok|bad|good|same|different|expired|expiring|stored
    |saved|hashed|encrypted|reset|rejected|accepted|needed|sent|shown|hidden|visible|lost|forgotten
    |leaked|compromised|updated|rotated|locked|logged|what|that|there|here|case-sensitive""",
    re.VERBOSE,
)
_CHINESE_TEXT = re.compile(r"[\u3000-\u9fff\uff00-\uffef]+")
_REFERENCE = re.compile(r"[a-z]+-\d+|v?[\d.,:/%-]+|(?:https?:|~|\.{0,2})/.*|.*\.[a-z]{2,7}|\w+_\d+")


def mask_secrets(text: str) -> str:
    """Replace keys, tokens and passwords with `[masked]`.

    Args:
        text: Free text, such as a request or an error message.

    Returns:
        The text without the credentials that their format or a preceding label identifies.
    """
    return _mask_spans(text, [*_find_tokens(text, True), *_find_labelled_values(text, True)])


def mask_name(name: str) -> str:
    """Mask an id, task type or model name, in which hashes and `token:refresh` are ordinary."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    is_prose = " " in name or not name.isascii()
    spans = [*_find_tokens(name, is_prose), *_find_labelled_values(name, is_prose or "=" in name)]
    return _mask_spans(name, spans)


def find_suspect_texts(texts: list[str]) -> set[str]:
    """Return a superset of the `texts` that `mask_secrets` or `mask_name` would change.

    The texts are searched as one string, which is many times faster than masking each.
    """
    joined = "\n".join(texts)
    offsets = [0, *accumulate(len(text) + 1 for text in texts)]
    suspects: set[str] = set()
    flags = joined.encode("ascii", "replace").translate(_TOKEN_CHARACTER_FLAGS)
    long_word = b"\1" * _MIN_TOKEN_LENGTH
    if long_word in flags:
        word_offsets = map(flags.find, repeat(long_word), offsets, offsets[1:])
        suspects.update(filter(_TOKEN.search, compress(texts, map((-1).__ne__, word_offsets))))
    if _PRIVATE_KEY_START in joined:
        suspects.update(text for text in texts if _PRIVATE_KEY_START in text)
    lowered = _lower_text(joined)
    for keyword in _KEYWORDS:
        offset = lowered.find(keyword)
        while offset >= 0:
            index = bisect_right(offsets, offset) - 1
            start, end = offsets[index : index + 2]
            if _match_secret(lowered[start : end - 1], offset - start, include_words=True):
                suspects.add(texts[index])
                offset = end - 1
            offset = lowered.find(keyword, offset + 1)
    return suspects


def find_suspect_names(names: Iterable[str]) -> set[str]:
    """Return a superset of the `names` that `mask_name` would change."""
    return find_suspect_texts(list(filterfalse(_PLAIN_NAME.fullmatch, names)))


def _lower_text(text: str) -> str:
    """Return `text` in lower case, with the same offsets."""
    return text.replace("İ", "I").lower()  # the only letter whose lower case is longer


def _mask_spans(text: str, spans: list[_Span]) -> str:
    if not spans:
        return text
    parts, offset = [], 0
    for start, end in sorted(spans):
        if start >= offset:
            parts += [text[offset:start], MASK]
        offset = max(offset, end)
    return "".join(parts) + text[offset:]


def _find_tokens(text: str, include_random: bool) -> Iterator[_Span]:
    """Find credentials by format. `include_random` adds long strings without a vendor prefix."""
    if len(text) < _MIN_TOKEN_LENGTH:
        return
    if _PRIVATE_KEY_START in text:
        yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
    # Searching the long words first is several times faster on prose.
    if not _TOKEN.search(" ".join([w for w in text.split() if len(w) >= _MIN_TOKEN_LENGTH])):
        return
    for match in _TOKEN.finditer(text):
        prefix = text[max(match.start() - 12, 0) : match.start()].lower()
        if not match["random"] or (include_random and not _CHECKSUM_LABEL.search(prefix)):
            yield match.span()


def _find_labelled_values(text: str, include_words: bool) -> Iterator[_Span]:
    """Find credentials by label. `include_words` adds values that could be ordinary words."""
    lowered = _lower_text(text)
    for keyword in filter(lowered.__contains__, _KEYWORDS):
        offset = lowered.find(keyword)
        while offset >= 0:
            if span := _match_secret(lowered, offset, include_words):
                yield span
            offset = lowered.find(keyword, span[1] if span else offset + 1)


def _match_secret(text: str, offset: int, include_words: bool) -> _Span | None:
    if match := _COMMAND_SYNTAX.match(text, offset):
        return match.span(match.lastindex or 0)
    match = _LABELLED_VALUE.match(text, offset)
    if not match or not _is_secret(match, include_words):
        return None
    if match["element"]:
        return match.span("element")
    start, end = match.span("value")
    if end - start >= 200 and (tail := _VALUE_TAIL.match(text, end)):
        end = tail.end()
    return start, end


def _is_secret(match: re.Match[str], include_words: bool) -> bool:
    """Decide on a labelled value: a less specific label requires a more random value."""
    label, raw_value = match["label"], match["element"] or match["value"]
    value = raw_value.strip("\\\"'`“”‘’「」").rstrip(".,;:?)")
    if _METADATA_SUFFIX.fullmatch(match["suffix"] or "") or _PLACEHOLDER.fullmatch(value or "-"):
        return False
    prefix = match.string[max(match.start() - 16, 0) : match.start()]
    is_password = bool(_PASSWORD_LABEL.fullmatch(label))
    is_credential = is_password or bool(_SECRET_LABEL.fullmatch(label))
    if label in ("key", "pass", "pw") and _CREDENTIAL_PREFIX.search(prefix):
        is_credential = True
    if not is_password and _DATA_KEY_PREFIX.search(prefix):
        return False
    if not is_credential and prefix[-1:].isascii() and prefix[-1:].isalpha() and label != "key":
        return False  # the end of a word such as "bypass"
    is_delimited = bool(match["element"]) or raw_value[0] in "\\\"'`“‘「"
    is_assigned = match["space"] is None and not match["verb"]
    if not is_delimited:
        # Chinese prose adjoins a value without a space.
        parts = _CHINESE_TEXT.split(value)
        if is_password and match["space"] is None and any(map(_is_random_like, parts)):
            return True
        value = parts[0]
    if value.isdecimal():
        if is_password or label == "pin":
            return len(value) >= 4
        return is_credential and len(value) >= 6
    is_option = bool(match["space"]) and "--" in prefix.rpartition(" ")[2]
    if value and include_words and is_credential:
        if match["argument"] == "(" and not is_password:
            return _is_random_like(value)  # the argument of get_secret("name") is a name
        if is_assigned or is_option:
            return True
        if match["verb"] and (is_password or is_delimited or not label.isascii()):
            return not _PREDICATE.fullmatch(value)
        if is_password and match["space"] == " to " and is_delimited:
            return True
    if match["space"] is not None and not (is_credential or label == "bearer"):
        return len(value) >= 16 and _is_random_like(value) and label == "key"
    return _is_random_like(value) and (is_password or not _REFERENCE.fullmatch(value))


def _is_random_like(value: str) -> bool:
    return len(value) >= 6 and any(map(str.isdigit, value)) and not value.isdecimal()
