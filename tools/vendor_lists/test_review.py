"""The rules by which review.py finds candidates, and takes them for decided."""

import unittest

from descriptions import Operation
from review import undecided


class Review(unittest.TestCase):
    def test_a_new_call_with_a_secret_in_its_reply_is_listed(self):
        operations = [
            Operation("stripe", "POST /v1/new", frozenset(["apiKey"])),
            Operation("stripe", "POST /v1/other", frozenset(["next_token"])),
            Operation("stripe", "POST /v1/ephemeral_keys", frozenset(["secret"])),
            Operation("stripe", "GET /v1/invoices", frozenset(["client_secret"])),
        ]
        self.assertEqual(list(undecided(operations, {})), ["stripe: POST /v1/new (apiKey)"])

    def test_a_refused_aws_call_is_listed_again_if_its_route_moves(self):
        for route, count in [("POST /apikeys", 0), ("POST /v2/apikeys", 1)]:
            operation = Operation("aws", "apigateway:CreateApiKey", frozenset(), route)
            self.assertEqual(len(list(undecided([operation], {}))), count)

    def test_a_host_that_gets_no_key_is_listed(self):
        hosts = {"openai": ["eu.api.openai.com", "new.openai.com"]}
        self.assertEqual(list(undecided([], hosts)), ["openai: host new.openai.com"])
