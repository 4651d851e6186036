"""What a fit returns, and its text and JSON forms."""
