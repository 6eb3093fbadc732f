from tests.support.web import Site


def test_an_organizers_key_has_their_rights_only_if_asked_and_makes_no_keys(portal):
    site = Site(portal)
    for role in ("participant", "organizer"):
        key = site.client("chair").post("/api/v1/keys", json={"role": role}).json()["key"]
        (client := site.client()).headers["Authorization"] = f"Bearer {key}"
        assert client.get("/api/v1/me").json()["is_organizer"] == (role == "organizer")
        assert client.post("/api/v1/keys", json={}).status_code == 403
    assert site.client("ada").post("/api/v1/keys", json={"role": "organizer"}).status_code == 403
