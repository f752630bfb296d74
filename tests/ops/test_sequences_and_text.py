import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same, parse
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


def texts(*values):
    return np.array(values, object)


def test_a_sequence_is_edited_and_stacked(run_at_every_level):
    model = parse(
        """(float[4,3] x, int64 at) => (float[3,4] y, int64 n) {
            rows = SplitToSequence<keepdims=0>(x)
            moved = SequenceAt(rows, at)
            rest = SequenceErase(rows, at)
            rotated = SequenceInsert(rest, moved)
            y = ConcatFromSequence<axis=-1, new_axis=1>(rotated)
            n = SequenceLength(rest)
        }"""
    )
    x = normal(4, 3)
    assert_same(run_at_every_level(model, x=x, at=np.array(-3)), [x[[0, 2, 3, 1]].T, np.array(3)])
    with pytest.raises(InvalidArgument, match="index 4 is out of range for size 4"):
        run_at_every_level(model, x=x, at=np.array(4))


def test_concat_from_sequence_checks_the_other_axes(run_at_every_level):
    model = parse(
        """(float[A,B] a, float[C,D] b) => (float[E,F] y) {
            s = SequenceConstruct(a, b)
            y = ConcatFromSequence<axis=0>(s)
        }"""
    )
    assert_same(run_at_every_level(model, a=normal(0, 2), b=normal(3, 2)), normal(3, 2))
    with pytest.raises(InvalidArgument, match="may differ only on axis 0"):
        run_at_every_level(model, a=normal(1, 2), b=normal(1, 3))


def test_an_empty_optional_has_no_element_to_get(run_at_every_level):
    model = parse("(optional(float[1]) x) => (float[1] y) { y = OptionalGetElement(x) }")
    with pytest.raises(InvalidArgument, match="the optional is empty"):
        run_at_every_level(model, x=None)


@pytest.mark.parametrize("options", [{}, {"maxsplit": 1}, {"delimiter": ", "}, {"delimiter": " ", "maxsplit": 0}])
def test_string_split(options):
    assert_matches_ort("StringSplit", texts("  a b,  c ", "", "x, y, ", " "), outputs=2, **options)


def test_string_normalizer_knows_more_than_ascii():
    y = run("StringNormalizer", texts("ÉCOLE", "Понедельник", "größe"), stopwords=["école"], case_change_action="UPPER")
    assert y.tolist() == ["ПОНЕДЕЛЬНИК", "GRÖßE"]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf_of_strings(mode):
    assert_matches_ort(
        "TfIdfVectorizer",
        np.array([list("abacab"), list("ccbbxa")], object),
        mode=mode,
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=1,
        pool_strings=list("ababcb"),
        ngram_counts=[0, 2],
        ngram_indexes=[3, 0, 1, 2],
        weights=[0.5, 2.0, 3.0, 7.0],
    )
