"""Training and calibrating a speaker model on a corpus."""

from voxseal.evaluation.training.recipes import RECIPES, BranchRecipe, Recipe, named_recipe
from voxseal.evaluation.training.run import Training, train

__all__ = ["RECIPES", "BranchRecipe", "Recipe", "Training", "named_recipe", "train"]
