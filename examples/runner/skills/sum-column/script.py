def answer(rows):
    return sum(map(int, rows))
