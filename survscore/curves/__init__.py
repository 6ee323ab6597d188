"""Steps 3 and 4: from ordered groups to ordered, smooth survival; and risk for every total."""
