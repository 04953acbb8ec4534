"""Give the rows of older format versions what later versions store. The files themselves are never rewritten."""

import pyarrow as pa
import pyarrow.compute as pc

SHOWN_AS_SINCE = 3  # the format version that added the column
SHOWN_AS_SOURCES = ["schema_version", "probe", "status", "picture"]  # the columns that it is worked out from


def with_shown_as(cases: pa.Table) -> pa.Table:
    """Fill `shown_as` in older rows by the rule that their report had.

    The probe `blocks` had the blocks, and the picture of a row that passed was a mask.
    """
    is_older = pc.less(cases["schema_version"].fill_null(1), SHOWN_AS_SINCE)
    is_block = pc.equal(cases["probe"], "blocks")
    is_mask = pc.and_(pc.equal(cases["status"], "passed"), cases["picture"].is_valid())
    mask_or_null = pc.if_else(is_mask, "mask", pa.scalar(None, pa.string()))
    by_old_rule = pc.if_else(is_block, "block", mask_or_null)
    lacks_it = pc.and_(is_older, cases["shown_as"].is_null())  # an older release may store a newer commit's rows
    shown_as = pc.if_else(lacks_it, by_old_rule, cases["shown_as"])
    return cases.set_column(cases.column_names.index("shown_as"), "shown_as", shown_as)
