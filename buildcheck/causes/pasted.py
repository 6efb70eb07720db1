"""What only pasted text can show."""

from buildcheck.causes.base import Family

FAMILY = Family(explanations=())
