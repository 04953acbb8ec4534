"""The public names of the parts that layers are made of, which are in `tt/common/` and `tt/stock/`."""

from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.common.stem_fold import stem_fold
from tt_sceneseg.tt.common.terms import bf16_terms, split_terms
from tt_sceneseg.tt.stock.linear import Linear

__all__ = ["FeatureMap", "Linear", "bf16_terms", "split_terms", "stem_fold"]
