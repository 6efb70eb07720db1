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
            "other-framework",
            "A gap that involves another framework",
            "Two frameworks, or two versions of another one, run different code for one model. "
            "Such a gap says nothing against an MXNet build. The finding names where the slower "
            "side's extra time goes.",
            "None can be run. Both sides are sampled, and their profiles subtracted.",
            "First make alike what the answer lists as not alike. To judge the MXNet build, "
            "compare it with the official wheel.",
        ),
        Explanation(
            "other-work",
            "A gap between two programs",
            "The sides run different scripts or commands, so the gap may lie in what they do. The "
            "finding names where the slower side's extra time goes.",
            "Differences in their builds and variables are tested first. Then both sides are "
            "sampled, and their profiles subtracted.",
            "Look at that place in the slower program. To judge a build, run one program on both.",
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
