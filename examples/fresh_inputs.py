"""Sorting in place: one list is sorted after the first call, and one order is soon learnt by heart."""

import random

import truecycles as tc

lists = [[random.random() for _ in range(300)] for _ in range(200)]

print("The same list for every call:")
print(tc.bench(lists[0].copy().sort))

print("\nA new copy for each call, in an order that the branch predictor learns:")
print(tc.bench(list.sort, fresh=lists[0].copy))

print("\nCopies of 200 different lists, as a real program would meet them:")
print(tc.bench(list.sort, fresh=tc.pool(lists)))
