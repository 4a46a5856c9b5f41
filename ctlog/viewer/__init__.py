"""The viewer: a page that renders in the browser, and the trame server that provides its data."""
