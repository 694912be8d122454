"""Around the judge: gathering the facts that it needs, and applying waivers to what it finds."""
