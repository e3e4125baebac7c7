"""The store's migrations. A released one is never edited."""
