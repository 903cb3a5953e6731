"""The examples in docs/bayes.md do what the page says."""

import capsnet
from tests.bayes.helpers import assert_close
from tests.manual import blocks, executed


def test_the_examples():
    capsnet.random.seed(0)
    names = executed("\n".join(blocks("bayes.md", "python")))
    answers = names["answers"]
    assert (answers["mean"] - capsnet.nd.sin(names["x"])).abs().mean() < 0.1
    assert 0.08 < answers["std"].mean() < 0.25
    assert_close(names["same_outputs"], names["outputs"], atol=1e-6)
    assert names["draws"].shape == (10, 200, 2)
    assert names["kl"].asscalar() == 0
