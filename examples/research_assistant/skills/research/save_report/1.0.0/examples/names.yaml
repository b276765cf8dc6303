- name: a title cannot leave the folder
  input: {title: ../../Tea notes}
  output: {name: tea-notes.md}
- name: an earlier report is kept
  input: {title: Tea notes}
  output: {name: tea-notes-2.md}
