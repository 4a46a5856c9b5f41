"""The remote procedures that the page calls, and the services behind them."""
