"""Askdesk: people ask questions by text or voice, and experts answer them."""
