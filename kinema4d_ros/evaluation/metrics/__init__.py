"""The paper's measures of predicted frames against recorded ones."""
