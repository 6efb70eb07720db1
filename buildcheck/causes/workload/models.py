"""What only a model can show. `diagnosis/outputs.py` finds it."""

from buildcheck.causes.base import Explanation, Family

FAMILY = Family(
    explanations=(
        Explanation(
            "outputs-differ",
            "The two builds compute different outputs",
            "Given the same graph, weights and input, the builds disagree by more than rounding "
            "explains. One has a faulty kernel, or an operator changed between their versions. "
            "The comparison does not tell which is right.",
            "Each build runs the model in predict mode. A digest shows that the weights and the "
            "input were the same.",
            "Run `buildcheck diagnose` without --model, which checks each build's kernels "
            "against NumPy, and compare both builds' accuracy on your own data.",
        ),
    ),
)
