"""The paper's Figs. 3 and 4, measured again."""
