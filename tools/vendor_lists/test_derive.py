import unittest

from derive import is_read, route_lines


class Reads(unittest.TestCase):
    def test_an_action_reads_only_if_its_verb_and_iam_agree(self):
        self.assertTrue(is_read("GetItem", "Read") and is_read("Query", "Read") and is_read("ListThings", None))
        for name, level in [
            ("GetFederationToken", "Write"),
            ("InvokeModel", "Read"),
            ("Query", None),
            ("Listen", None),
        ]:
            self.assertFalse(is_read(name, level), name)

    def test_a_write_is_listed_where_it_could_pass_for_a_read(self):
        routes = {"POST /a/*": True, "POST /a/new": False, "POST /b": False, "GET /login": False, "GET /c": True}
        self.assertEqual(list(route_lines(routes)), ["+POST /a/*", "-GET /login", "-POST /a/new"])
