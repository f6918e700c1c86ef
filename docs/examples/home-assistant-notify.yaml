# A Home Assistant automation: each alarm of one camera goes to a phone, with its own picture.
#
# Settings > Automations > Create automation > (menu) Edit in YAML, and paste this. Then change the
# three names that are marked, and try it with `edged test-alarm edged.yaml`.
alias: edged alarm to phone
mode: parallel
max: 50
triggers:
  - trigger: state
    entity_id: event.drive_alarm  # CHANGE: your camera's Alarm, or the event of one of its rules
    attribute: id
conditions:
  # Not when Home Assistant starts and recalls the last alarm.
  - "{{ trigger.from_state is not none and trigger.from_state.state != 'unavailable' }}"
  - "{{ trigger.to_state.attributes.id is defined }}"
actions:
  - variables:
      picture: image.drive_picture  # CHANGE: your camera's Picture
      alarm: "{{ dict(trigger.to_state.attributes) | to_json | from_json }}"
      # Names are used again after some 4000 alarms, so that the folder cannot fill the disk.
      file: "edged/{{ picture }}/{{ alarm.id[:3] }}.jpg"
  # The picture follows its alarm by a moment. If it does not come, the alarm goes without.
  - wait_template: "{{ is_state_attr(picture, 'id', alarm.id) }}"
    timeout: 5
  - if: "{{ wait.completed }}"
    then:
      - action: image.snapshot
        target:
          entity_id: "{{ picture }}"
        data:
          filename: "/media/{{ file }}"
        continue_on_error: true
  - action: notify.mobile_app_my_phone  # CHANGE: your phone
    data:
      title: "{{ alarm.camera }}: {{ alarm.rule | default(alarm.type) }}"
      message: >-
        {{ alarm.label | default(alarm.reason | default(alarm.message | default('alarm'))) }}
        at {{ as_timestamp(alarm.time) | timestamp_custom('%H:%M:%S') }}
      data: >-
        {{ dict(tag='edged-' ~ alarm.id, ttl=0, priority='high',
                **(dict(image='/media/local/' ~ file) if wait.completed else dict())) }}
