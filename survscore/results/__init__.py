"""What a fit's methods return: frozen tables that print, plot and export."""
