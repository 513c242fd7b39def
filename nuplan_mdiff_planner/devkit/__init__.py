"""The only code that imports the nuPlan devkit."""
