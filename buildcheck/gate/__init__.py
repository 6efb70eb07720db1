"""`buildcheck check`: a policy, the rules that it asks for, and the run that judges them."""
