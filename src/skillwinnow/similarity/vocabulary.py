"""English and Chinese word tables for comparing descriptions and names.

Embeddings place `get` next to `set` and `Java` next to `Python`, so they cannot distinguish a
paraphrase from a different job. Instructions are never compared through these tables.
"""

import re
from collections import defaultdict
from collections.abc import Set as AbstractSet

from skillwinnow.models.text import terms

# One sense per line. A verb may have several senses.
_VERB_SENSES = """
get fetch retrieve obtain read load pull lookup query show view display return
search find lookup locate seek query discover
read extract parse scrape harvest
list enumerate
import load ingest
download fetch pull
write create make generate build produce compose draft author construct prepare craft
add create insert register append
save store export write persist dump record
send post submit dispatch deliver transmit
upload publish push post
update edit modify change amend revise alter adjust
delete remove erase discard
purge destroy wipe
cancel abort revoke void withdraw
summarize summarise condense digest recap abridge shorten outline distill
check validate verify confirm audit inspect review vet examine
analyze analyse examine assess evaluate review study inspect investigate
calculate compute determine derive
convert transform turn
translate localize localise
compare contrast diff
classify categorize categorise label tag triage
sort rank arrange prioritize
fix repair mend correct patch
debug troubleshoot diagnose
plot chart graph visualize visualise draw diagram
redact anonymize anonymise mask scrub sanitize censor
clean tidy cleanse scrub sanitize normalize
predict forecast project estimate
schedule plan book arrange reserve
approve authorize authorise accept endorse
reject deny decline refuse
merge combine join consolidate concatenate unify
split divide separate partition
start launch begin
run execute
stop halt terminate
monitor watch track follow trace
notify alert inform
buy purchase
deploy release ship publish
"""
_ANTONYMS = """
get fetch retrieve read extract parse import download / write create generate save export set upload
get fetch read list write create add save update edit / delete remove erase purge cancel
create add / update edit modify
start begin open resume enable / stop end close pause disable
approve accept allow grant / reject deny block revoke
buy / sell
push send / pull receive
merge join / split
increase raise / decrease lower
encode encrypt compress serialize / decode decrypt decompress deserialize
backup archive / restore
"""
_NEGATING_PREFIXES = ("un", "de", "dis", "non")
# Patterns with their English replacement. An empty one deletes wording that only frames a trigger.
_REPLACEMENTS = {
    r"\b(?:use|call|invoke)(?: (?:it|this(?: skill)?))?(?= (?:when(?:ever)?|if|to|for)\b)": "",
    r"\b(?:users?|someone|anyone|you) (?:asks?|needs?|wants?|requests?)\b": "",
    r"\b(?:for(?: any)?|when a) requests?(?: that involves?)?\b": "",
    r"\b(?:an?|this) (?:procedure|way|skill|tool|workflow|guide) (?:to|for|that)\b": "",
    r"\b(?:helps? to|^helps?|whenever|(?:asks?|needs?|wants?)(?= to| for))\b": "",
    r"\blook(?:s|ing)? up\b": "lookup",
    r"\bsign(?:s|ing)? off\b": "approve",
    r"\bwrit(?:es?|ing) out\b": "export",
    r"\b(?:render|put)s? in(?:to)? another language\b": "translate",
    r"n['’]t\b": "not",
    r"\bfrom\b|从": "source",
    r"(?<=\w[-_])a\b|(?<=\w )(?-i:A)\b": "alpha",  # a label, as in "plan A", not a stop word
    r"\+": "plus",
    r"(?<=\w)#": "sharp",
    r"<": "below",
    r">": "above",
    "获取|查询|检索|查找|查看|搜索|读取|取得": "lookup",
    "提取|抽取|解析": "extract",
    "创建|生成|新建|制作|建立|撰写|编写": "create",
    "保存|写入|导出|存储": "save",
    "导入": "import",
    "添加|新增": "add",
    "删除|移除": "delete",
    "取消|撤销": "cancel",
    "更新|修改|编辑|更改": "update",
    "检查|校验|验证|核对|审查|审核": "check",
    "分析|评估": "analyze",
    "总结|摘要|概括|归纳|汇总": "summarize",
    "转换为|转换成|转为|转成": "convert",
    "翻译成|翻译为|翻译": "translate",
    "当?用户(?:需要|要求|想要)|时使用|用于|用来|帮助|进行|或者|[当把将并与及]": "",
}
_REPLACED = re.compile("|".join(f"({pattern})" for pattern in _REPLACEMENTS), re.IGNORECASE)
_REPLACEMENT_BY_GROUP = ["", *_REPLACEMENTS.values()]
_FIRST_CJK_CHARACTER = "\u3040"


def _index_senses() -> dict[str, frozenset[int]]:
    senses = defaultdict(set)
    for index, line in enumerate(_VERB_SENSES.strip().splitlines()):
        for verb in terms(line):
            senses[verb].add(index)
    return {verb: frozenset(indices) for verb, indices in senses.items()}


_SENSES = _index_senses()
_ANTONYM_GROUPS = [
    [frozenset(terms(side)) for side in line.split("/")] for line in _ANTONYMS.strip().splitlines()
]
KNOWN_VERBS = frozenset(_SENSES)


def extract_terms(text: str) -> list[str]:
    """Return the stems of `text` in order, without trigger phrasing such as "use when".

    Common Chinese verbs become English verbs. Other Chinese text yields one term per character.
    """
    text = _REPLACED.sub(lambda match: f" {_REPLACEMENT_BY_GROUP[match.lastindex or 0]} ", text)
    return [term for term in terms(text) if len(term) == 1 or term[0] < _FIRST_CJK_CHARACTER]


def are_synonyms(first: str, second: str) -> bool:
    """Return whether two stems are equal or are verbs with a common sense."""
    return first == second or not _SENSES.get(first, frozenset()).isdisjoint(
        _SENSES.get(second, ())
    )


def get_canonical_term(term: str) -> str:
    """Return one key for all verbs whose first sense is the same; other stems are unchanged."""
    return f"verb:{min(_SENSES[term])}" if term in _SENSES else term


def have_opposite_actions(first: AbstractSet[str], second: AbstractSet[str]) -> bool:
    """Return whether a stem that only `first` has is the antonym of one that only `second` has."""
    for own, other in (first - second, second - first), (second - first, first - second):
        if any(own & left and other & right for left, right in _ANTONYM_GROUPS):
            return True
        if any(prefix + term in other for term in own for prefix in _NEGATING_PREFIXES):
            return True
    return False
