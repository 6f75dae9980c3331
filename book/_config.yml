title: Beyond Neural Collapse, reproduced
only_build_toc_files: true
exclude_patterns: [measured]
execute:
  execute_notebooks: "off"  # papermill has executed them
bibtex_bibfiles: [references.bib]
parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath, linkify, strikethrough, tasklist]  # as in JupyterLab
sphinx:
  config:
    # Jupyter Book's own list also has sphinx_thebe, which would need a network and logs an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - sphinxcontrib.bibtex
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    suppress_warnings: [myst.header, myst.strikethrough, mystnb.unknown_mime_type]  # a reader's notebook may skip a heading, or show a widget
    html_show_search_summary: false  # excerpts would show folded code, and cannot be fetched from file://
    nb_code_prompt_show: code
    nb_code_prompt_hide: hide the code
    nb_render_markdown_format: myst
    nb_output_stderr: remove  # warnings name the files of whoever builds
    smartquotes_action: q  # or --seeds would get a dash
    myst_linkify_fuzzy_links: false  # or deep.py would be an address
    myst_heading_anchors: 3
    myst_disable_syntax: [myst_line_comment]  # or a line that begins with % would vanish
    myst_dmath_double_inline: true
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    html_show_copyright: false
    html_domain_indices: false
    html_context: {default_mode: auto}  # follow the system's light or dark setting
    html_theme_options:
      navbar_persistent: []  # or there are two search boxes, and the sidebar's button is dead
      footer_content_items: [extra-footer.html]  # the default names the wrong authors
      extra_footer: An independent reproduction. The paper's authors had no part in it.
      use_download_button: true
      home_page_in_toc: true
      show_navbar_depth: 0  # each part of the contents is folded; book.js opens the first
