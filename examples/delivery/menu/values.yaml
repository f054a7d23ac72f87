dish: soup
store: unknown
