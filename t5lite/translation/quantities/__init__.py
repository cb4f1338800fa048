"""Numbers, measurements, times and dates: parsed by locale, and compared by value."""
