"""Planning: from a spec and its data to the fits that it requires.

An `Experiment` validates the spec against the data. `recipes.py` turns each of its entries into a
tree of models and rules, and `plan.py` applies that tree to sets of rows. The `execution` package
then runs the plan. The only training here is the dry run, which checks the parameters.
"""
