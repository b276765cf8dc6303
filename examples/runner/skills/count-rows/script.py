def answer(rows):
    return len(rows)
