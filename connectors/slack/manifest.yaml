display_information:
  name: Incident Investigator
  description: Finds the root cause of an alert, with the evidence.
  background_color: "#1d2733"
features:
  bot_user:
    display_name: investigator
    always_online: false
  slash_commands:
    - command: /investigate
      description: Look for what is wrong with a service
      usage_hint: SERVICE
      should_escape: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - chat:write
      - chat:write.public
      - commands
settings:
  event_subscriptions:
    bot_events:
      - app_mention
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
