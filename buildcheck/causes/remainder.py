"""The codes for what no cause accounts for. The diagnosis makes these findings."""

from buildcheck.causes.base import Explanation, Family

FAMILY = Family(
    explanations=(
        Explanation(
            "unexplained",
            "A real gap that no cause accounts for",
            "These kernels are slower beyond the noise, even with every proven change in place. "
            "The finding lists the differences that remain. They are candidates, not answers.",
            "The two sides are timed again with the proven changes applied.",
            "Do not rebuild on a guess. Compare with a build that differs in one of the listed "
            "things only, using --against.",
        ),
        Explanation(
            "target-faster",
            "The target is faster here",
            "These kernels run faster on the target than on the reference. Where an experiment "
            "showed why, the finding names what holds the reference back.",
            "The same experiments as for a slowdown, with the two sides exchanged.",
            "Nothing. A change towards the reference may cost you this lead.",
        ),
    ),
)
