"""Building the book: executing its notebooks, and rendering the site."""
