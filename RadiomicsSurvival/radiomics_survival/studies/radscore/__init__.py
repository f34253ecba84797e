"""Liu's Rad-score study."""
