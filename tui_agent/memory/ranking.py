"""Finding the texts that bear on a query: by their words, and by their embeddings with no numeric library."""

import heapq
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from operator import mul

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_COMMON_WORDS = """
    a about add after again all also always am an and any are as at be because been before but by can could did do does
    don for from get had has have he help her here his how i if in into is it its just let like ll m make me more must
    my need never new no not now of ok on one only or our out please re s same she should so some t tell than thanks
    that the their them then there these they this those to too up us use used user uses using ve very want was we were
    what when where which who why will with would yes you your
    我 你 的 了 是 请 好 我们 你们 我的 你的 这个 那个 一个 一下 这些 那些 什么 怎么 如何 可以 需要
    应该 不要 没有 不是 就是 请你 请帮 帮我 给我 使用 进行 现在 然后 因为 所以 但是 如果 还是 或者
    里的 中的 用的 的是 用户 是什 为什
"""
_COMMON = frozenset(_COMMON_WORDS.split())


def terms(text: str, characters: bool = False) -> list[str]:
    """The words of `text`. A script without spaces gives each pair of neighbours, and its `characters` on request."""
    found: list[str] = []
    for run, word in _RUN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word or len(run) == 1:
            found.append(word or run)
        else:
            found += [run[i : i + 2] for i in range(len(run) - 1)]
            if characters:
                found += list(run)
    return found


def any_of(query: str) -> str:
    """An FTS5 query for any telling term of `query`, or "" if it has none. Punctuation never becomes syntax."""
    return " OR ".join(f'"{term}"' for term in dict.fromkeys(terms(query)) if term not in _COMMON)


UNRELATED = ["The weather was cold last Tuesday.", "Keep the receipts in the top drawer.", "Set the option to true."]
"""Models differ widely in how alike they find unrelated texts, so each query is measured against these."""
MARGIN = 0.15
"""How much of the way from unrelated to identical a text must be."""
SHORTLIST = 200


def pack(vector: Sequence[float]) -> tuple[bytes, bytes]:
    """A vector's signs, a bit each, and the vector at length one."""
    length = math.hypot(*vector) or 1.0
    signs = int("".join("1" if value > 0 else "0" for value in vector), 2)
    return signs.to_bytes(len(vector) // 8 + 1), array("f", [value / length for value in vector]).tobytes()


def shortlist(query: Sequence[float], signs: Iterable[tuple[int, bytes]]) -> list[int]:
    """The ids whose signs differ least from the query's: a cheap first cut before `related`."""
    own = int.from_bytes(pack(query)[0])
    distances = (((int.from_bytes(bits) ^ own).bit_count(), id) for id, bits in signs)
    return [id for _, id in heapq.nsmallest(SHORTLIST, distances)]


def related(query: Sequence[float], unrelated: list[list[float]], vectors: Iterable[tuple[int, bytes]]) -> list[int]:
    """The ids whose vectors are clearly nearer to the query than `unrelated` ones are, nearest first."""
    own = array("f", pack(query)[1])

    def cosine(packed: bytes) -> float:
        return float(sum(map(mul, own, array("f", packed))))

    floor = sum(cosine(pack(vector)[1]) for vector in unrelated) / len(unrelated)
    scores = sorted(((cosine(packed), id) for id, packed in vectors), reverse=True)
    return [id for score, id in scores if score > floor + MARGIN * (1 - floor)]
