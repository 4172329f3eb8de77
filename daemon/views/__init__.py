"""What callers are shown, derived from the records. No view holds a request's bytes or an address."""
