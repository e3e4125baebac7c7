"""From observations to findings, the choice and the results that show them."""
