"""A web app that picks a banner for each visitor. Usage: python web_app.py [PORT]

GET /banner?device=phone answers with a decision's id and its banner.
POST /click?id=ID rewards that decision. One with no click within a minute counts as 0.
"""

import json
import sys
from urllib.parse import parse_qsl
from wsgiref.simple_server import make_server

import regretless as rl


def create_app(store="banners.db"):
    agent = rl.Agent(
        rl.SquareCB(),
        ["sale", "new", "plain"],
        floor=0.05,
        timeout=60,
        default_reward=0,
        store=store,
    )

    def app(environ, start_response):
        query, status = dict(parse_qsl(environ.get("QUERY_STRING", ""))), "200 OK"
        try:
            if environ["PATH_INFO"] == "/click":
                answer = {"outcome": agent.learn(query.get("id", ""), 1)}
            else:
                decision = agent.decide({"device": query.get("device")})
                answer = {"id": decision.id, "banner": decision.action}
        except ValueError as error:
            answer, status = {"error": str(error)}, "400 Bad Request"
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]

    return app


if __name__ == "__main__":
    make_server(
        "127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000, create_app()
    ).serve_forever()
