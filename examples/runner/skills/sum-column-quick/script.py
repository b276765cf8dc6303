def answer(rows):
    return sum(map(int, rows[:2]))  # the fault: it stops after two rows
