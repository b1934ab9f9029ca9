from dpcnn.shortening import some


def test_a_long_list_says_how_many_names_it_leaves_out():
    assert some(["1", 1]) == "'1', 1"
    assert some(range(5)) == "0, 1, 2, 3, 4"
    assert some(range(2005)) == "0, 1, 2, 3, 4 and 2,000 more"
    assert some(["x" * 100, "y"], 1, str) == "x" * 60 + "… and 1 more"
