# For Docker Compose, CasaOS and ZimaOS. See docs/setup.md.
name: settled

services:
  settled:
    build:
      context: .. # to import this file into CasaOS or ZimaOS, put the repository's address here, ending in .git
    image: settled:local
    container_name: settled
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    ports:
      - target: 8470
        published: "8470"
        protocol: tcp
    volumes:
      - type: bind
        source: /DATA/AppData/settled/config
        target: /config
        bind: { create_host_path: true }
      - type: bind
        source: /DATA/AppData/settled/data
        target: /data
        bind: { create_host_path: true }
    security_opt: ["no-new-privileges:true"]

x-casaos:
  main: settled
  architectures: [amd64, arm64]
  category: Home Automation
  title:
    en_us: settled
  tagline:
    en_us: For the jobs that must not be lost, repeated or misreported
  description:
    en_us: Runs beside Home Assistant and an MQTT broker, checks that things happened, and asks before anything risky.
  tips:
    before_install:
      en_us: The first time, the page asks for a code. It is in this app's log.
  icon: data:image/svg+xml;base64,PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCAyNCAyNCI+PHJlY3Qgd2lkdGg9IjI0IiBoZWlnaHQ9IjI0IiByeD0iNiIgZmlsbD0iIzI3NjY0ZiIvPjxwYXRoIGQ9Ik01IDExLjVsNy02LjIgNyA2LjJWMTlINXpNOS4yIDEzLjVsMiAyIDMuNy00IiBmaWxsPSJub25lIiBzdHJva2U9IiNmZmYiIHN0cm9rZS13aWR0aD0iMS43IiBzdHJva2UtbGluZWNhcD0icm91bmQiIHN0cm9rZS1saW5lam9pbj0icm91bmQiLz48L3N2Zz4=
  scheme: http
  port_map: "8470"
  index: /
